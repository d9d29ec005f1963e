"""Which peers' results the canary trusts. Rounds are played with made-up answers, on a made-up clock."""

import time

import pytest

from netready.model import Node
from netready.proof.pod import survey, wire
from netready.proof.pod.echo import BLANK, Request
from netready.proof.pod.exchange import Handshake, Ping
from netready.proof.pod.protocol import Orders
from netready.proof.pod.survey import CanaryOptions, Survey
from netready.proof.pod.wire import Flag
from netready.proof.reports import Target, targets_among

SERVICE, ENDPOINT = "10.96.0.1", "172.20.0.1"
TAG = wire.tag_of(f"{SERVICE} port 443")
SUCCEEDS = BLANK._replace(service_tag=TAG, service_age=100)
FAILS = SUCCEEDS._replace(service_age=wire.NEVER)
HOSTS_IT = SUCCEEDS._replace(flags=Flag.LOCAL_SERVICE)
TESTS_ANOTHER = SUCCEEDS._replace(service_tag=TAG + 1)


class Game:
    def __init__(self, monkeypatch):
        self._now, self._patch = 1000.0, monkeypatch.setattr
        monkeypatch.setattr(time, "monotonic", lambda: self._now)
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", SERVICE)
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "443")
        self.survey = Survey(CanaryOptions(("", 0), "uid", 20263, 5, None, ""))
        self.aim("ab")

    def aim(self, *keys):
        targets = tuple(Target(f"n{n}", f"10.244.{n}.2", key) for n, key in enumerate(keys))
        self.survey.follow(Orders(targets, ((ENDPOINT, 6443),)))

    def play(self, rounds, reply, answers=lambda address: False):
        """Returns whether this node is then blamed for the Service."""

        def exchange(attempts, _):
            for attempt in attempts:
                if isinstance(attempt, Ping):
                    attempt.reply, attempt.round_trip = reply, 1
                elif type(attempt) is Handshake and answers(attempt.address):
                    attempt.round_trip = 1

        self._patch(survey, "exchange", exchange)
        for _ in range(rounds):
            self._now += 1
            self.survey.round(first=False)
        return self.survey.report().observed.service.peers_succeed


@pytest.fixture
def game(monkeypatch):
    return Game(monkeypatch)


def test_after_a_shared_outage_a_node_has_time_to_catch_up(game):
    assert not game.play(10, FAILS)
    assert not game.play(80, SUCCEEDS)
    assert game.play(20, SUCCEEDS)


def test_a_peer_that_hosts_the_endpoint_counts_only_if_that_can_be_reached(game):
    assert not game.play(10, HOSTS_IT)
    assert game.play(10, HOSTS_IT, lambda address: address == ENDPOINT)


def test_a_peer_that_tests_another_service_is_no_witness(game):
    assert not game.play(10, TESTS_ANOTHER)
    assert game.play(10, SUCCEEDS)


def test_nobody_is_blamed_for_a_server_that_comes_and_goes(game):
    game.play(3, SUCCEEDS)
    game.play(1, SUCCEEDS, lambda _: True)
    assert not game.play(10, SUCCEEDS)


def test_a_service_with_one_live_endpoint_of_four_is_not_lost(game):
    tries = iter(range(1, 1000))
    assert not any(
        game.play(1, SUCCEEDS, lambda to: to == SERVICE and next(tries) % 4 == 0) for _ in range(20)
    )


@pytest.mark.parametrize("keys", [["ab"], ["ab", ""]])
@pytest.mark.parametrize(("signed", "heard"), [(True, ("IPv4",)), (False, ())])
def test_only_a_signed_request_is_evidence(game, keys, signed, heard):
    game.aim(*keys)
    game.survey.hear(Request(Flag.ANSWERED, "10.244.7.7", signed))
    assert game.survey.report().observed.heard == heard


def test_a_canary_that_publishes_no_key_is_no_target():
    peers = [
        Node("old", canary='{"addresses": ["10.244.1.2"]}'),
        Node("new", canary='{"addresses": ["10.244.2.2"], "key": "ab"}'),
    ]
    assert targets_among(peers, [4]) == (Target("new", "10.244.2.2", "ab"),)
