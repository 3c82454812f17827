"""What to change when a test does not pass, in the settings that this study has."""

from dataclasses import dataclass

LARGEST_HOLDOUT = 0.5


@dataclass(frozen=True)
class Advisor:
    own: bool
    """Whether our generator drew the tables."""
    has_histories: bool
    holdout: float

    def on(self, test: str, family: str) -> str:
        if not self.own:
            return {
                "copies": "Check that the tables are the other tool's output and not its input, and make it "
                "fit less closely.",
                "rare values": "Merge rare categories and trim extreme numbers before the tool sees them.",
            }.get(family, "Make the other tool fit less closely, or give it more subjects or fewer columns.")
        columns = "coarsen or unlist the columns that set people apart, such as exact dates and small places"
        if family == "rare values":
            return "Unlist the columns that the report names under rare values."
        if self.has_histories and family != "attributes" and test != "baseline_copies":
            return f"Lower `model.epochs` or `model.hidden`, {columns}, or use more subjects."
        return f"Raise `privacy.min_subjects`, {columns}, or use more subjects."

    def on_too_few(self) -> str:
        larger = f", or keep a larger `holdout` (up to {LARGEST_HOLDOUT})" * (
            self.holdout < 0.9 * LARGEST_HOLDOUT
        )
        return f"Use more subjects{larger}, so that the tests can tell."
