"""What a job will need, worked out from the data's shape by the rules that the job itself uses.

A job and `daskcorr plan` both call `planned`, so they refuse alike. It goes in two steps. What the
job cannot do without is checked against the budget, and set aside. What is left decides the routes.
"""

from daskcorr.planning.clustering import Clustering, Modules
from daskcorr.planning.inputs import Compared, Read, Stored
from daskcorr.planning.plan import Estimate, Plan, planned
from daskcorr.planning.tasks import Rows, Searching, Storing

__all__ = [
    "Clustering",
    "Compared",
    "Estimate",
    "Modules",
    "Plan",
    "Read",
    "Rows",
    "Searching",
    "Stored",
    "Storing",
    "planned",
]
