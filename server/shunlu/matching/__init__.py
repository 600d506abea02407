"""Which orders suit a driver's trip, and which trips suit a rider's order."""
