"""What comes before what: meetings between cores, the race checker's parts, and the scheduler."""
