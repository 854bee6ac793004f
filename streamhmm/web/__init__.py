"""Pages for people, and figures for programs. Import nothing here: web libraries load on use."""
