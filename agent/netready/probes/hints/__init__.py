"""For `netready check` as root: names the firewall rule, filter or policy that drops pod traffic."""
