"""The reads and events that only Linux has: netlink, inotify and the table of mounts."""
