"""Ten experts guess a coin. Weighted majority finds the one who is right most often, within its bound on regret."""

import matplotlib.pyplot as plt
import numpy as np

from talweg import experts, plot

ROUNDS = 3000
mistakes = np.random.default_rng(0).random((ROUNDS, 10)) < [0.35, 0.4, *[0.5] * 8]
history = experts.WeightedMajority(10, horizon=ROUNDS).run(mistakes)

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
best, second, *others = history.probabilities.T
left.plot(history.rounds, best, color="black", label="wrong 35% of the time")
left.plot(history.rounds, second, "--", color="#CC79A7", label="wrong 40%")
left.plot(history.rounds, np.sum(others, axis=0), ":", color="gray", label="eight who are wrong 50%")
left.set(xlabel="rounds", ylabel="probability of being followed")
left.legend(fontsize="small")
plot.regret(history, right, label="weighted majority")
plot.regret(experts.Hedge(10).run(mistakes), right, label="AdaHedge")
figure.suptitle("Randomised weighted majority")
plt.show()
