"""Answers SlopewiseWifiManager from a Fleet, over standard input and output. The manager sends lines:

rate MBPS STREAMS GOODPUT                  for each rate, before anything else
choose LINK SECONDS                        the answer is a line with a rate's position
signal LINK DECIBELS                       an acknowledgement came in with this SNR
record LINK SECONDS RATE DELIVERED SENT    the outcome of a frame or an aggregate
"""

import argparse
import sys

import numpy as np

import slopewise as sw

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--mode", choices=["plain", "clock", "hints"], default="hints", help="what the Fleet is told")
parser.add_argument("--links", type=int, default=64, help="the most peers")
parser.add_argument("--bias", type=float, default=3, help="each link's readings are off by up to so many dB")
parser.add_argument("--noise", type=float, default=1.5, help="a reading's standard deviation, in dB")
parser.add_argument("--seed", type=int, default=0)
given = parser.parse_args()
rng = np.random.default_rng(given.seed)
biases, readings = rng.uniform(-given.bias, given.bias, given.links), [np.nan] * given.links
rates, fleet = [], None


def new_fleet():
    speeds, streams, goodputs = np.transpose(rates)
    if given.mode == "plain":  # one trend over all rates; at equal speed, more streams mean a sturdier modulation
        arms = sw.Arms(speeds - streams / 1000, payoff=goodputs, trend="decreasing")
    else:
        arms = sw.Arms(speeds, payoff=goodputs, names=range(len(rates)), groups=streams, trend="decreasing")
    return sw.Fleet(arms, given.links, seed=given.seed)


for line in sys.stdin:
    message, *fields = line.split()
    if message == "rate":
        rates.append(list(map(float, fields)))
        continue
    fleet, link = fleet or new_fleet(), int(fields[0])
    if message == "signal":
        readings[link] = round(float(fields[1]) + rng.normal(biases[link], given.noise))
        continue
    now = None if given.mode == "plain" else float(fields[1])
    if message == "choose":
        print(fleet.choose([link], now=now, hints=[readings[link]] if given.mode == "hints" else None)[0], flush=True)
    else:
        rate, delivered, sent = map(int, fields[2:])
        fleet.record([link], [rate], [delivered], sent, now=now)
