"""Where traces come from, and how each cohort is drawn from them."""
