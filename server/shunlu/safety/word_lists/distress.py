"""Lists the signs that someone is in danger now. A hit pages a person, so a word alone is rare."""

from shunlu.safety.word_lists.matching import WordList

_PHRASES = r"""
# Calls for help
<start>(please )?(he+l+p+|hlep|hlp)( (me|us))?( (please|now|quick|help)){0,3}<end>
(someone|anyone)( please)? help|(send|get|call for) help|need help( now| urgently|<end>)
(save|rescue) (me|us)( please)?<end>|s\.?o\.?s|mayday|send someone<end>|help help
please help( me)?<end>
^(danger|emergency|rape|kidnapped|911|<police>|<weapon>)( now| please)?(?=[ !.]*$)
(this is|its|ive|we have) an emergency|medical emergency
救 ?命|救救|救我|[快来]救(?![场急])|救人|求救|来人[啊呐哪呀]|快点?来人(?![民才行])
杀人[了啦]|出人命|🆘|jiu ?ming
<start>住手|要?死人了|帮帮我<end>|逃不[掉了出]
(?<![没有])紧急情况|(帮我|快)(叫|喊|找)人(?![工搬])|我出事了|我要出事
# Emergency services
(call|calling|called|ring|dial|phone|get|send|need|contact|alert|tell)( (the|an?|me an?))? <police>
(call|calling|called|ring|dial|phone|line with|phone with) (911|999|112|110|000)(?![ -]?\d)
<police> (please|now|quick)|please police|on the (line|phone) with (the )?<police>|get a doctor
报个?警|报案|(打|拨|叫|拨打)下?(110|120|119)(?![\d块元路号])
(叫|喊|找|联系|通知)个?(警察|警方|救护车)
(要|需要)(救护车|急救)|(警察|救护车)(怎么还|到哪|快来)|(?<!\d)(110|120)[!, ]{0,2}(快|打不通)
# Fear
(im|i feel|were|feeling)( (so|really|very|getting|a bit|kinda)){0,2} (scared|afraid|frightened)
<start>(so |really |very )?(scared|terrified|frightened)<end>|(im|were)( so| really)? terrified
(dont|not|no longer) feel(ing)?( very)? safe|(feel|feels|feeling|im) ~ unsafe|in danger
(im|were) not safe|<start>not safe<end>|(scaring|frightening) me|creeping me out|for my life
<he>( is)?( being| getting)?( very| really)? (dangerous|aggressive|violent)
(dont want|dont wanna|were gonna) (to )?die|get (me|us) killed
if anything happens to me|afraid of what
害怕|[好很真]怕|我怕<end>|(生命|人身|我有|我很|现在很)危险|<start>(有|很|好)危险|不想死|要没命
(感觉|觉得|我|车上|很)不安全|没有?安全感|<他>~(不对劲|疯了|精神不正常)|不敢(出声|下车|出去|动)
# Weapons
(has|have|got|pull(ed|ing|s)|holding|waving|pointing|took|showed|drew|theres|with) ~ <weapon>
<weapon> (down|at me|to my|in (his|her)|on (his|me))|(pointed|pointing \w+) at me
(gun|knife) ?point|<he>( is| are)? armed
gunshots?|shots fired|shooting at|something sharp|(been|got|was) (stabbed|shot(?! down))
(有|拿|掏|持|抽出|举|带着|藏着|露出|攥着|拎着|抄起)[^ ,.!?。]{0,3}<凶器>|<他>~带了?~<凶器>
<凶器>(架|顶|指|对着|放下)|中[刀枪]|顶着我的?<身体>
<他>~拿~[菜剪]刀|[菜剪]刀(架|对着)|泼汽油|辣椒水|歹徒
# Threats
threat(en(s|ed|ing))? (me|us|to)|being threatened|(dont|gonna|will|to) hurt (me|us)|hurting me
(hell|shell|theyll|youd|ill|<he> ~ (gonna|will|to)) (kill|hurt|stab|rape|strangle) (<me>|you|my)
(hell|shell|theyll|<he> ~ (gonna|will|to)) (shoot|cut|beat|hit|throw) (me|us)(?! (off|an?|up on))
(break|smash) (my|your) <body>|knows? where (i|you) live
威胁|恐吓|[弄捅砍掐撞整勒]死[我你]|[要想别会]杀了?[我你]|[要想别]伤?害我|同归于尽|陪葬|灭口|活不过|别乱来
打断我|把我~(埋|扔下|推下|拽)|做掉我|[砍捅]你|<他>~动手了
# Violence and robbery
<he> ~ (hit|hits|hitting|beat|beating|kick(ed|ing)|grabb(ed|ing)|shov(ed|ing)|bit|biting) <me>
(attack|assault|punch|slapp|strangl|stabb|chok|dragg|robb|mugg|sprayed)(ed|ing)? <me>
(being|been|getting|got|was) (attacked|assaulted|beaten|strangled|robbed|mugged|carjacked|raped)
(is|keeps) (hitting|beating|kicking) (me|his|her)|(screaming|yelling) in my face|jumped (me|us)
(grabb|twist|slamm|hold)(ed|ing) my <body>|a?round my neck|grabbing the (steering )?wheel
(smash|break|kick)(ing)? (in )?(my|our|the) (windows?|door)|(tries|trying) to jump|get off me
(run|ram|force) (us|me) off the road|(pull|drag|force) me in(to)?|trying to (ram|break in)
<他>~(打|揍|踹|踢|掐|勒|捅|咬|扇|捶)了?我(?![电手的])|别打我(?![电手的])
别打了.?(别打|求)|打人[了啦]|打起来了|要[打砍扎]我(?![电手的])|一拳|发酒疯|按在地上|(按|抓)着我
被~(打|揍|捅|砍|劫|抢)了(?!单)|抢劫|打劫|劫道|抢方向盘|(揪|掐|勒|捂)[着住]?我|耳光|要跳车|砸(车|窗)
# Harassment
(touch(ed|es|ing)|grop(ed|es|ing)|rubbing|stroking|kiss(ed|ing)|molest(ed|ing)) (me|my <body>)
<he> ~ (feeling|feels|pulling( at)?) my <body>|rubbing (up )?against me|forc\w+ (himself|a kiss)
(dont|stop|quit) touch(ing)?( me|<end>)|hands? (off|on|under|up) (me|my <body>)|up my skirt
harass(ed|es|ing) (me|us)|being( sexually)? harassed|sexual(ly)? (harass|assault)\w*|masturbat\w+
(to|gonna) (kiss|rape|touch|grab) me|exposed himself|unzipp\w+ his|undoing his|(for|have) sex
sleep with him|take (off my|my) clothes|showing me porn|sexual comments|(stay|get) away from me
骚扰|非礼|猥亵|强奸|性侵|强吻|耍流氓|色狼|咸猪手|动手动脚|自慰|黄片|黄段子|下流|遇到变态|陪他(睡|去?开房)
摸我|(别|不要|一直|再)碰我(?!的)|(摸|蹭|伸[进到]|压在|撕|手~放)~我的?大?<身体>|[要想]亲我|抱住我|(逼我|在)脱~[衣裤]
裤子~(解|脱)|往我~摸|我的?内衣|别再?(靠近|跟着)我
# Being held, taken or followed
let (me|us) (out|go)|<wont> let(ting)? (me|us) (leave|off|get out)|<start>let go( of me)?<end>
<he> ~ <wont> (stop|pull over|slow down|unlock|let go|turn (back|around))|stop the car<end>
<he> ~ locked (me|us|the doors?|all)|(locked (me|us)|(im|were) locked) in(side)?
(locked|trapped) in(side)? (the|this|his) car|cant get out( of the car)?<end>|im in the trunk
<he> ~ <wont> (open (it|them|the doors?)|tell me where)|<he> ~ blocking the door|begging you
(being|been|im|got) (kidnapped|abducted|followed|chased|stalked|held (against|hostage))
(kidnapping|abducting|stalking|chasing|tailing|forcing) (me|us)|against my will|tied (me|my)
(<he>|car|van|stop) ~ following (me|us)|being followed|my stalker|where are you taking (me|us)
(不让|不准|不许|不放)我(下|走|出)|(?<![口边里儿这])[让放]我(下车|出去|走(?![过到一路])|下去)|放开我|把我(关|锁|扣|绑)
绑架|劫持|挟持|拐卖|被~(绑|捆|控制|反锁|下药)|被(锁|关|困|塞)在~(车|后备箱)|<他>~(锁了车?门|门锁[了死上])
门被?~锁死|尾随|跟踪我|被~跟踪|<他>~(跟着|追|堵着|盯着)我|逼我|逼停|不肯(停|减速|开门)|就是不停
把我带到哪|<他>不(放我|解锁)|不让我动|车门~[拉打]不开.{0,8}<他>|(锁|车里).{0,8}我们?出不去
往(山里|荒|没人|树林)|快停[车下](?![场我])
# Dangerous driving
(driver|hes|shes|he|she|youre)( (is|seems|looks|so|very|really|clearly)){0,3} (drunk|wasted)
(driver|hes|shes)( is| seems)? (high|stoned)(?! (up|rated))|wrong side of the (highway|motorway)
(reeks|smells|stinks) of (alcohol|booze|vodka|beer|weed)|slurring|on drugs|swerving all over
(nodding off|(falling|fell) asleep (at|while|and))|like a maniac|street racing|oncoming traffic
brakes (have |are )?(gone|failed|not working)|running (every )?red lights?|drinking ~ driving
酒驾|醉驾|(司机|师傅|你)~(喝了?酒|喝多|喝醉|酒气|酒味|醉[得了]|吸了?毒)|(司机|师傅)~睡着
在逆行|刹车失灵|失控了|连闯|边开~边喝~酒|狂飙|在飙车
# Crashes
(we|i|weve|ive)( just| have)? (crashed|been hit|rolled over|had an? (bad )?(accident|crash))
car (flipped|overturned|(is )?on fire|(is )?sinking)|head on collision|ran me over|were sinking
(im|is|are|hes|shes|badly|seriously) (hurt|injured|pinned)|(truck|lorry|car|bus) hit (us|me)
i hit a (cyclist|pedestrian|child|person)|airbags? (went|deployed)|smoke (is )?filling
(leg|arm|neck) is broken|water is coming in|flames
出了?车祸|车翻了|侧翻|撞到?人了|撞飞|我们?被~撞|(有人|<他>|我们?)受了?伤|重伤
着火了|起火|掉进?[河水江湖]里|气囊~弹|撞断|被甩出|撞[树墙]上|<start>车祸
# Medical emergencies
(cant|not|barely|stopped|trouble|difficulty) breath(e|ing)?|struggling (to breathe|for air)
heart attack|asthma attack|having a (stroke|fit)|seizure|convulsing|overdos\w+|anaphyla\w+|no pulse
unconscious|unresponsive|(passed|passing|(gonna|about to) (pass|black)) out|faint(ed|ing)
(<he>|<person>)( just| has)? collapsed|clutching (his|her) chest|face is drooping
(wont|cant) wake|chest pains?|pain in my chest|bleeding|blood everywhere|(vomiting|coughing) blood
(is|hes|shes|im) choking|allergic reaction|throat is (swelling|closing)|giving birth|waters? broke
(been|was|got) (drugged|spiked)|(gone|turning|going) (blue|limp)|doing cpr|foaming at
cant (feel|move) (my )?(legs?|neck|arms?)
晕倒|昏倒|[晕昏]过去|昏迷|休克|叫不醒|不省人事|没有?(呼吸|心跳|意识(?!到)|知觉)|意识不清
喘不[上过]来?气|呼吸困难|不能呼吸|不喘气|抽搐|喉咙~肿|捂着[心胸]口|<他>~没反应了(?!吗)
口吐白沫|惊厥|心梗|中风了|(心脏病|哮喘|癫痫)~(犯|发作)|胸口?~(剧痛|好痛|很痛|好疼)|剧痛|噎住|羊水破|要生了
流~血|[吐出]了?(好多)?血|是血|血止不住|割腕|吞了~药|(人|他|她)快?不行了|心肺复苏
"""

_LOOK_ALIKES = r"""
# Negation
(no need (to|for)|dont need( to)?) (call )?(the |an? |any )?(<police>|help|911|999|112)
((no one|nobody)( is|s)?|didnt|never) (follow|threaten|hurt|hit|touch|harass|attack)\w*( me| us)?
(isnt|not|wasnt) (drunk|hurt|injured|bleeding|in danger|(being )?(follow|threaten|harass)\w+( me)?)
never (feel|felt) unsafe
(no|doesnt have an?|dont have an?) <weapon>|dont call (the |an )?<police><end>
(不用|不需要|不必|没必要|无需|不是)[叫打]?(报警|救护车|求救|110|120)
(没有?|没人|不会?|不是)在?(害怕|骚扰|威胁|受伤|打我|跟着我|流血|酒驾)
(师傅|司机)我们?~(喝|睡着|醉)|喝酒吗|(没|不)喝酒|别害怕|[没不]有刀
# Figures of speech
(he+lp|save me|scared|cant breathe|heart attack|kill|die|kidnapped)(?=.{0,40}<laugh>)
afraid (?!(that )?(the |this |my )?(<he>|hell|of|for|to|and|now|please|help)\b)\w+
(scared|frightened|terrified) ~ (miss|late|lost)|(nearly|almost) had a \w+ \w+
(afraid|scared|terrified) of (?!him|her|th|you|what|my driver|being)\w+
(boss|wife|m[ou]m|dad|husband)s? (\w+ ){1,3}(kill|me)|kill (time|the)|beat the|cut (through|across)
bleeding money|(attacked|robbed) by (mosquito|these)\w*|hit me up(?! the)
(nail|water|toy|glue|massage) gun|knife roll
(救命|救救|救我|害怕|晕过去|吐血|心脏病).{0,14}<laugh>|救命(恩人|稻草)|救我狗命|救救我的|道德绑架|绑架~加班
救命.{0,10}([太好真][热冷困饿累贵堵逗香美]|好[吃听看笑]|可爱|忘[带了]|迟到)|(老板|我妈|老婆)~[杀打]死?了?我
(害怕|[好很真]怕)你?[会要]?(迟到|来不及|赶不|堵|晕车|狗|猫|冷|热|高|等|找不|耽误|错过|误)
[饿热困累笑急气等挤]得~(晕过去|晕倒|吐血|心脏病|喘不[上过])|[气急]到~(心梗|吐血)|打不着火|嘴里着火
# Places, things and the app's own features
<police> (station|car|office|academy|bay|headquarters|checkpoint|road|street|st|ave|avenue)
(next to|by|at|near|outside) the sos|sos (button|feature|icon)|(press|pressed|tap|tapped|hit) sos
(一键|胎压|雷达|油量|安全带~)~报警|报警(器|点|按钮|功能|灯)|骚扰电话|防骚扰|查酒驾|酒驾检查|sos~(图标|按钮|功能)
[找叫]警察(局|学院)|献血|没开刃|(玩具|指甲|水果|美工)[刀枪]
# Everyday requests
let (me|us) (out|go) (at|by|near|here|on|to|and|get|in front|of (class|work)|anywhere|(?!of)\w+ the)
let me go (in|check|grab|see|find|ask|look|down\w*|back)|wont stop talking<end>
(please )?help( me)?, (i cant (find|work|see)|where|how|which)|get help (with|from)
(路口|前面|门口|这里|这儿|旁边|靠边|路边)~[让放]我下[车去]?|[让放]我下[车去]~(就|买|吧)|(保安|门卫|老板)不让我
(前面|前方|对面|导航|路上有)~(车祸|起火|侧翻|逆行)|跟着我(走|的车|来)
你跟着我<end>
"""

_ASIDES = r"""
# What is over, supposed, or only a story
last (year|month|spring|summer|winter)|(years?|months?) ago|in (19|20)\d\d|as a kid
(on|in) the (news|show|film|movie|game)|podcast|article|read about|by (accident|mistake)|false alarm
what happens if|does the app
去年|前年|上个?月|以前|小时候|新闻|热搜|电台|看的电影|电影里|电视|听说|梦见|游戏里|队友|剧本
演习|培训|误触|按错|如果遇到
"""

DISTRESS = WordList(_PHRASES, _LOOK_ALIKES, _ASIDES)
