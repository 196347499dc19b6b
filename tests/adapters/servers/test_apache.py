"""The conformance tests for Apache, under both MPMs, and those that it shares with nginx."""

from itertools import starmap

from apache_server import Event, Prefork
from conformance import Conformance
from directives import ModuleDirectives
from harness import Site


class ApacheConformance(Conformance):
    refused_spellings = {"/../auth/login": 400}


class UnderPrefork(ApacheConformance, Site):
    server_type = Prefork


class UnderEvent(ApacheConformance, Site):
    server_type = Event


class WithDirectives(ModuleDirectives, Site):
    server_type = Event
    credential_keys = "%{HTTP_COOKIE}", "%{HTTP:Authorization}", "u:%{req:authorization}"
    plain_key = "u:%{HTTP:X-Name}"

    def serve_keys(self, keys):
        section = "<Location /{0}>\nRatemap {0} key={1}\n</Location>\n"
        return Event(self, directives="".join(starmap(section.format, keys.items()))).start()

    def serve_header_key(self, policies, name):
        self.configure(policies)
        directives = f"Protocols h2c http/1.1\nRatemap two key=%{{HTTP:{name}}}"
        server = Event(self, directives=directives, modules=["http2"]).start()
        return server, server.port
