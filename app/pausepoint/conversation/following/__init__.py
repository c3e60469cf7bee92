"""Following a thread as it changes, whichever process changes it.

    a run or a command ─► Feed ─► Mirror ─► Follower ─► an adapter's stream
                            └─ relay ─┘  through the database, when they are in different processes

The stored thread is the truth, and deltas are a preview of its next commit. A mirror that has missed something
loads the thread again, and a follower that has fallen behind joins again, so nothing here has to be durable.
"""
