"""The terminal, JSON, HTML and figures: functions of frozen results."""
