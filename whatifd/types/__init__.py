"""Plain records that the stages share."""
