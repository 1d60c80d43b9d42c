"""Plans host drains and recommends settings, from measured migrations and a list of VMs."""
