"""Opens, pools and closes sessions with servers, over any transport."""
