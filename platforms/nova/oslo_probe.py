"""Runs on a node, as Nova's account, and prints the migration settings as oslo.config reads them.

The arguments are nova-compute's. Standard input has its pid, if it runs, and `my_ip`'s default.
A sudo rule holds this program on one line, so it has only simple statements.
"""

import importlib
import json
import os
import socket
import sys
from pathlib import Path

# An error's message can quote a line that has a password.
sys.excepthook = lambda kind, *_: print(kind.__name__, file=sys.stderr)
pid, my_ip = json.load(sys.stdin)
os.chdir(f"/proc/{int(pid)}/cwd" if pid else "/")
environment = os.fsdecode(Path(f"/proc/{int(pid)}/environ").read_bytes()) if pid else ""
os.environ.clear()
os.environ.update(entry.partition("=")[::2] for entry in environment.split(chr(0)) if "=" in entry)

cfg = importlib.import_module("oslo_config.cfg")
conf = cfg.ConfigOpts()
conf.register_opt(cfg.StrOpt("host", default=socket.gethostname()))
conf.register_opt(cfg.StrOpt("my_ip", default=my_ip))
conf.register_opt(cfg.StrOpt("my_block_storage_ip", default="$my_ip"))
texts = ["live_migration_scheme", "live_migration_uri", "live_migration_inbound_addr"]
switches = ["live_migration_tunnelled", "live_migration_with_native_tls"]
conf.register_opts([cfg.StrOpt(name) for name in texts], "libvirt")
conf.register_opts([cfg.BoolOpt(name, default=False) for name in switches], "libvirt")
conf(sys.argv[1:], project="nova", prog="nova-compute")

answer = {name: conf.libvirt[name] for name in texts + switches}
places = {name: conf.get_location(name, "libvirt") for name in answer}
answer["origins"] = {name: place and place.detail for name, place in places.items()}
answer["host"] = conf.host
answer["files"] = list(map(os.path.abspath, conf.config_file))
answer["folders"] = list(map(os.path.abspath, conf.config_dirs or conf.default_config_dirs))
print(json.dumps(answer))
