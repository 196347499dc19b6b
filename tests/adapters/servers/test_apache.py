"""The conformance tests for Apache, under both MPMs."""

from apache_server import Event, Prefork
from conformance import Conformance
from harness import Site


class ApacheConformance(Conformance):
    refused_spellings = {"/../auth/login": 400}


class UnderPrefork(ApacheConformance, Site):
    server_type = Prefork


class UnderEvent(ApacheConformance, Site):
    server_type = Event
