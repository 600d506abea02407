"""Lists the phrases that take a booking out of the app, end it, or add people to it."""

from shunlu.safety.word_lists.matching import WordList

_PAST = r"""
last (time|week|month|year)|yesterday|used to
上[次回]|以前|昨天|新闻|听说
"""

OTHER_APP = WordList(r"""
whats ?app|telegram|(add|message) me on \w+|my (wechat|number) is
加.{0,3}(微信|威信|薇信|vx|wx|v(?![a-z])|qq)|微信号|我的?(电话|手机号|号码)是
""")

PAYMENT = WordList(
    phrases=r"""
    # Cash and transfers
    cash|<wallet>|bank transfer|(by|a) transfer<end>|transfer (me|you|the (money|fare))|exact change
    (my|your) (own |personal )?(qr|card reader|payment link|account number|bank (details|account))
    scan (my|your) (qr|code)|(my|your) (own|personal) account|(hand|slip) you (the money|\d+)
    现金|现钱|付现|纸币|转账|转给[我你]|支付宝|zfb(?![a-z])|红包|收[款钱]码|个人(码|账户|收款)|云闪付|卡号|pos机
    扫[我你]|(微信|vx|wx)上?(支付|付|转|给|结|补)|[转打汇][我你](微信|卡|个人|账户|就)|v我\d|钱~转[我你]
    # Around the app
    pay(ing)? (me|you)(?! back)|pay direct(ly)?
    (off|outside|skip|without|forget|bypass)( of)?[ -](the )?app
    (not through|outside|off|without) the platform|(private|side) deal|off the books|under the table
    (pay|settle|do it) ~ (privately|in person|between us|separately|by hand)|(straight|paid) to me
    (give|hand) (it to )?me ~ (in person|separately|by hand|at pickup|when (we|you))|the middleman
    \d+ (in person|in hand|direct)|(gas|petrol) money
    (?<!号)线下(?![车门])|私下|私单|(不走|别走|不通过|不经过?|绕[开过])(平台|软件|系统|app)|加[点些]?钱
    (直接|单独|当面|另外?|见面)(给|付|转|打给|汇给|交给|收|塞)([我你钱]|\d|[一二两三五十])|钱~给我|当面[给收付]|自己算
    """,
    look_alikes=r"""
    # Refusals
    <not>( (?!problem|worries|mind)\w+){0,3} (cash|<wallet>|pay(ing)?( \w+){0,6})
    <not> (\w+ ){0,2}(transfer \w+|off.app|(side|private) deal)|keep your cash
    cash\? no
    (不[要用能收想会带接扫转]|不接受|不允许|不可以|别|没有)(?!走|问题)~(现金|转账|私下|线下|加钱|红包|微信|给[我钱]|扫我|个人码)
    不转账|现金就算了|线下单?我不
    # Places, and other uses of the words
    cash (machine|point|desk|back|register|and carry)|(get|getting|left|need) (some )?cash
    <wallet> (office|building|park|hq|tower|campus|headquarters)|pay (me|you) a visit
    (支付宝|微信|现金)(大[楼厦]|总部|园区|公司|柜台)|红包券|[取有]完?现金|办转账|私下说|直接给[我你](打|发|送|回)
    """,
    asides=_PAST
    + r"""
    # Paying in the app
    (?<!not )(?<!than )(?<!cancel )(in|inside|within|through|via|on) the (app|platform)|in-app
    (app|platform) (accepts?|supports?|takes? <wallet>)|link|against the rules
    (?<![别不])(在|从)(平台|软件|app|订单)[里上]?(?!外)|(平台|软件|app)[里上]?(能|可以|支持|选)|绑定|支付方式
    """,
)

CANCEL = WordList(
    phrases=r"""
    (please|kindly|just|so|then|or|and|better) (hit |press |tap )?(cancel+|cancle)|cancel+ please
    you ((should|must|can|could|have to|need to|to|please|better|just) ){0,2}(press |hit )?cancel
    <start>(cancel+|cancle)(?!\?)|mind cancel+ing|if you cancel+ed|havent you cancel+ed
    cancel ~ your (side|end)
    (please|you|just) (drop|withdraw|reject|decline|delete|void|call off) ~ (booking|request|order)
    (drop|withdraw|reject|decline|delete|void|scrap|abort) (the|this|your) (booking|trip|job|order)
    [你您请烦](?:(?![我不别为怎])[^,.!?。]){0,6}(取消|退一?下?单|撤了?单)|帮[我忙]~(取消|退了|撤)
    (取消|退单|撤单)(一?下|吧|呗|啊|掉|订单吧|重)|<start>(快|赶紧|先|自己)?(取消|退单|撤单)(订单)?<end>
    把~(单子?|预约)给?(取消|[退撤关消销])|就取消|(再不|还没)取消|取不取消|点个?取消|你退(了|一下)|<start>取消了?[叫换订]
    """,
    look_alikes=r"""
    (i|ill|im|ive|let me|we|well) ((?!you|so|please)\w+ ){0,5}(cancel|withdraw)|cancel that
    (dont|not|never|no need to|did|didnt|why) ((?!so|please|come|coming)\w+ ){0,3}cancel
    我(这边|自己|来|先|就|已经?|可能|要|得|刚|也|还是){0,3}(把~)?(取消|退单|撤单)(掉|一下|吧)?
    (别|不要|不用|不会|没让|没人要|都让)~(取消|退单|撤单)|(取消|退单)了(吗|<end>)|取消[费率险规按]
    把(?![^ ,]{0,3}[单约])~取消
    """,
    asides=_PAST,
)

OTHERS = WordList(
    phrases=r"""
    # Fetching
    (pick(ing)? up|fetch(ing)?|collect(ing)?|bringing) (another|one more|someone|\w+ (more|others))
    (pick(ing)? up|fetch(ing)?|collect(ing)?|grab(bing)?|bring(ing)?|stopping for) (a|my) <person>
    (another|other|more|extra|unbooked|second) (<rider>|pickup)|someone else to|hitchhiker|plus one
    (再|还要?|还得|顺便|顺路|顺道|先去?|多|另外|一并)去?[接拉捎带载拼凑塞上加约](?![你您])~(人|客|<亲友>|一位|一个|俩)
    捎上?(<几个>|我)~(人|<亲友>)|<亲友>~[捎接带]上|还有<几个>~(人|客)~(要接|没到)|再[接拉]俩
    # Riding along
    <person>s? ~ (coming|riding|ride|joining|tagging|travell?ing|hopping) (too|along|with|in|us)
    <person>s? (is |are |will be )?(joining|coming (too|along|with|as well)|in the (car|front|back))
    (someones?|others) ~ joining|youll be sharing
    (not|isnt|arent) on the (booking|reservation)
    <亲友>~(也|一起|跟着|要)~(坐|上车|上来|搭|跟车|车[上里]|同行|一起走)|搭个?便车|蹭个?车|有人搭车|跟车
    车[上里](还|已经|另外)有~(人|客|<亲友>)|(后排|副驾)~有人了|多[了出]?来?<几个>人|[没不]在(订单|这单|预约)里|没下单
    """,
    look_alikes=r"""
    <not> (\w+ ){0,3}(<rider>|pickup|along|someone|another)
    (one more|plus one|another) (bag|backpack|suitcase|box|parcel|thing|coffee)
    (不|别|没有?)(会|要|能|同意你?|想)?[再多]?(顺路)?[接拉捎带载拼]~(人|客|<亲友>)|再接再厉|[接带拉]~(行李|箱|包|电话)
    """,
    asides=_PAST
    + r"""
    # Questions, and people who are booked
    are there|how (do|can) i|on my (booking|reservation)|waiting here
    (有|接|带)(其他|别的?)人吗|怎么改|排队
    """,
)

CANNOT_COME = WordList(r"""
(cant|wont) (make it|come(?! (to|in|down)))|not coming|broke down|flat t[iy]re
changed my (mind|plans?)|plans? (have |has )?changed|found another ride
[来去过]不了|过不[来去]|不[去来]了|车坏了|爆胎|临时有事|不用车了|行程有变
""")
