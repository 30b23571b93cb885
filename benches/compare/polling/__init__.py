"""Polling unchanged feeds from nginx on loopback: what a poll costs, and how a fleet keeps time.

These cases read /proc, so they run on Linux.
"""

from ..options import Scenario
from .cost import PEERS, Cost
from .failover import Failover
from .fleet import Fleet, Idle
from .load import MILLION, Load

__all__ = ["CASES", "PEERS"]

NEW_CONNECTIONS = "keepalive_timeout 0;"
NO_RESUMPTION = "ssl_session_tickets off; ssl_session_cache off;"

CASES: tuple[Scenario, ...] = (
    Cost(
        "poll-tls",
        "a full TLS handshake for each poll",
        NEW_CONNECTIONS + NO_RESUMPTION,
        feeds=4000,
        peers={"reqwest": 0.9, "net-http": 35},
    ),
    Cost("poll-tls-resumed", "a resumed TLS session for each poll", NEW_CONNECTIONS, 4000, {"reqwest": 0.6}),
    Cost("poll-keep-alive", "connections that stay open", "", 10_000, {"reqwest": 0.4}),
    Idle(),
    Fleet("fleet-2k", "2,000 feeds on 200 hosts, every minute, 200 ms a reply", Load(2000, 60), max_mib=44),
    Fleet(
        "fleet-1m",
        "1,000,000 feeds, most on 20 hosts, every 10 minutes, on one core",
        MILLION,
        max_mib=128,
        max_kib_per_feed=2,
        times_baseline=2,
        one_core=True,
    ),
    Failover(),
)
