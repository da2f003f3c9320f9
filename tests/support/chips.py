"""A chip for worked examples, whose figures no refit moves."""

import ascend_lab as al
from ascend_lab.hardware.catalogue import published_costs

UNFITTED = al.Chip.load("910B2").replace(costs=published_costs(2201), l2="warm")
