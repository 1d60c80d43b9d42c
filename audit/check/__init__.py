"""`secmig check`: whether every host of a fleet requires sound encryption for migration."""
