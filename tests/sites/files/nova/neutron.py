"""Stands in for a Neutron with no networks. Nova asks it even about a server that has none."""

import json


def application(environ, start_response):
    collection = environ["PATH_INFO"].rpartition("/")[2].replace("-", "_")
    start_response("200 OK", [("Content-Type", "application/json")])
    return [json.dumps({collection: []}).encode()]
