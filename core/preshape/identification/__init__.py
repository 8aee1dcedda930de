"""Which preprocessing made a result."""
