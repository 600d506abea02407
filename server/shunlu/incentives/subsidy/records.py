"""How long subsidies keep their state in the store."""

MAX_CAMPAIGN_DAYS = 92
# Whatever is known of a campaign must outlast it.
KEPT_S = (MAX_CAMPAIGN_DAYS + 8) * 86_400
