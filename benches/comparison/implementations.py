"""The implementations that are compared, and their capabilities."""

from dataclasses import dataclass

from comparison.workloads import Workload


@dataclass(frozen=True)
class Implementation:
    name: str
    package: str
    capabilities: set[str]
    in_r: bool = False
    exact: bool = True  # False if it bins numeric predictors
    caveat: str = ""

    @property
    def is_permforest(self) -> bool:
        return self.package == PERMFOREST.package

    def supports(self, workload: Workload) -> bool:
        return workload.required_capabilities <= self.capabilities

    def list_caveats(self, workload: Workload) -> list[str]:
        """Return the ways in which its computation differs from `workload`."""
        differences = {
            "fit only": workload.job not in self.capabilities,
            "binned": not self.exact,
            "no node size": workload.min_split > 2 and "node size" not in self.capabilities,
            self.caveat: bool(self.caveat),
        }
        return [note for note, applies in differences.items() if applies]


_CART_CAPABILITIES = {"cart", "bootstrap", "fit", "predict"}
_R_CAPABILITIES = _CART_CAPABILITIES | {"node size", "classes", "subsample", "permutation", "store", "weights"}
_SKLEARN_CAPABILITIES = _CART_CAPABILITIES | {
    "node size",
    "classes",
    "store",
    "weights",
    "pandas",
    "polars",
    "predict_each",
}

PERMFOREST = Implementation("permforest", "permforest", set())
PEERS = [
    Implementation("ranger", "ranger", _R_CAPABILITIES | {"missing", "categories"}, in_r=True),
    Implementation("randomForest", "randomForest", _R_CAPABILITIES, in_r=True, caveat="one thread"),
    Implementation(
        "party",
        "party",
        {"inference", "subsample", "node size", "permutation", "conditional", "global", "tree"},
        in_r=True,
        caveat="one thread",
    ),
    Implementation("scikit-learn", "sklearn", _SKLEARN_CAPABILITIES | {"missing"}),
    Implementation("intelex", "sklearnex", _SKLEARN_CAPABILITIES, exact=False),
    Implementation("biosphere", "biosphere", _CART_CAPABILITIES | {"node size", "predict_each"}),
    Implementation(
        "ydf",
        "ydf",
        _CART_CAPABILITIES | {"classes", "subsample", "permutation", "store", "weights", "missing", "categories"},
    ),
    Implementation("pyfru", "pyfru", _CART_CAPABILITIES | {"classes", "permutation", "store"}),
]
