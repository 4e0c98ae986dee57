"""
A robust loss for PyTorch
=========================

The same network is trained twice on mini-batches, under Cauchy noise. Only the loss
differs.
"""

import matplotlib.pyplot as plt
import torch

from sklearn_catoni.torch import CatoniLoss

torch.manual_seed(0)
x = torch.linspace(-3, 3, 2000)[:, None]
y = torch.sin(2 * x) + 0.3 * torch.empty_like(x).cauchy_()

figure, ax = plt.subplots(figsize=(8, 4), layout="constrained")
ax.plot(x, y, ".", color="lightgrey", markersize=3)
for loss in torch.nn.MSELoss(), CatoniLoss():
    network = torch.nn.Sequential(torch.nn.Linear(1, 64), torch.nn.Tanh(), torch.nn.Linear(64, 1))
    optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
    for _ in range(1500):
        rows = torch.randint(len(x), (128,))
        optimiser.zero_grad()
        loss(network(x[rows]), y[rows]).backward()
        optimiser.step()
    ax.plot(x, network(x).detach(), label=type(loss).__name__)
ax.plot(x, torch.sin(2 * x), "k--", label="truth")
ax.set(xlabel="x", ylabel="y", ylim=(-3, 3))
ax.legend()
plt.show()
