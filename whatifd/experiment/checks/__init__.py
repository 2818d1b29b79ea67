"""What a run must have observed before its scores can mean Ship."""
