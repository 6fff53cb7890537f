"""Which metric clusters these data sets best."""
