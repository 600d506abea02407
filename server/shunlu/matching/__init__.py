"""Finds the orders that suit a driver's trip, and the trips that suit a rider's order.

Start at matcher.py for searches, and at book.py for writes. The limits on detour, waiting, seats
and time windows are checked in C++, by cpp/book/insertion.cpp and itinerary.cpp. snapping.py snaps
trips to roads, order_snapping.py orders, and tracking.py the GPS fixes of a car (map matching).
"""
