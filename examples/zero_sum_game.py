"""Two players who each have little regret solve a zero-sum game: their average strategies pin down its value."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import linprog

from talweg import experts

A = np.array([[0, 2, -1], [-1, 0, 3], [1, -1, 0]])  # what the row player pays: rock, paper, scissors at uneven stakes
ROUNDS = 5000

row, column = experts.Hedge(3), experts.Hedge(3)
played = []
for _ in range(ROUNDS):
    p, q = row.probabilities, column.probabilities
    row.update(A @ q)
    column.update(-p @ A)
    played.append((p, q))
rounds = np.arange(1, ROUNDS + 1)
mean_p, mean_q = (np.cumsum(played, axis=0) / rounds[:, None, None]).transpose(1, 0, 2)
upper, lower = (mean_p @ A).max(axis=1), (mean_q @ A.T).min(axis=1)

# The least v for which some mixture p of rows pays at most v against every column.
exact = linprog(
    c=[0, 0, 0, 1],
    A_ub=np.column_stack([A.T, -np.ones(3)]),
    b_ub=np.zeros(3),
    A_eq=[[1, 1, 1, 0]],
    b_eq=[1],
    bounds=[(0, 1)] * 3 + [(None, None)],
)
print(f"The value is between {lower[-1]:.3f} and {upper[-1]:.3f}. Linear programming says {exact.fun:.3f}.")

ax = plt.figure(layout="constrained").add_subplot()
ax.semilogx(rounds, upper, color="#D55E00", label="the most that the row player's average pays")
ax.semilogx(rounds, lower, "-.", color="#0072B2", label="the least that the column player's average wins")
ax.axhline(exact.fun, color="black", linestyle=":", label="the value, by linear programming")
ax.set(title="Two Hedge players solve a zero-sum game", xlabel="rounds", ylabel="payment")
ax.figure.legend(loc="outside lower center")
plt.show()
