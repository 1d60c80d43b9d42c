"""libvirt, Nova and Proxmox: how each ends a migration, what to set and check, and how it logs."""
