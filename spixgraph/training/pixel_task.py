"""What the tasks that learn from pixels share."""

from dataclasses import replace
from typing import Any, ClassVar, Literal

from spixgraph.core.fingerprint import describe
from spixgraph.datasets.labels import recorded_ignore
from spixgraph.training.data.images import LabelledImages, Survey, survey_images
from spixgraph.training.task import Task


class PixelTask(Task):
    """Each step varies its images anew, unless `variants` is 1."""

    reads: ClassVar[Literal["graphs", "masks", "depth"]] = "masks"
    needs_truths, variants = True, None
    train: LabelledImages
    val: LabelledImages

    def trained(self) -> Any:
        return self.predictor(self.network, self.record, self.train.recipe, strict=False).for_loaded_images()

    def _record_recipe(self, **changes: Any) -> None:
        """With these changes, which then hold for the images too."""
        recipe = replace(self.train.recipe, **changes)
        self.train, self.val = replace(self.train, recipe=recipe), replace(self.val, recipe=recipe)
        reading: dict[str, Any] = {"binarize": self.train.reading.binarize, "palette": self.train.reading.palette}
        reading |= {"remap": describe(self.train.reading.remap)}
        self._update(recipe=recipe.to_dict() | {"ignore": recorded_ignore(self.train.ignore)} | reading)

    def _survey(self) -> Survey:
        """For a network that sees the stored values: settle their range, the bands and the labels to ignore."""
        survey = survey_images(self.train, self.val)
        self.train, self.val = (replace(each, ignore=survey.ignore) for each in (self.train, self.val))
        self._record_recipe(bands=self.train.recipe.selected_bands or len(survey.mean), eight_bit=not survey.values)
        self._update(value_range=survey.values, palette=self.record.palette or survey.palette)
        return survey
