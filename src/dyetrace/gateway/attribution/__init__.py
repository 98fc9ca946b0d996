"""Whose words a request holds, and which agent made it. No request says either."""
