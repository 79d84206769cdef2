from cytosift.gating.intervals import Calibration, ExpectedErrors, LeftOutCount, _background


def background(true, called, false, events):  # type: ignore
    return _background(
        [
            LeftOutCount(ExpectedErrors(c, 0, 0), t, f, e)
            for t, c, f, e in zip(true, called, false, events)
        ]
    )


def detection_limit(level: float, spread: float, events: int) -> int:
    return Calibration(1, 1, 1, level, spread).detection_limit(events)


from cytosift.gating import review
from cytosift.qc.staining import Staining


class Review(review.Review):
    @classmethod
    def of(cls, subsamples, sizes):
        return cls(Staining.of(subsamples), int(min(sizes) * 0.1), int(min(sizes)))

    def flags(self, subsample, markers, events):
        return self.staining.flags(subsample, markers)
