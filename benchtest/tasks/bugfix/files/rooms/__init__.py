"""Meeting rooms: bookings, free time and invoices."""
