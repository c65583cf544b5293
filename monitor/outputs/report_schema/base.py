"""What every object of the JSON report has in common."""

from pydantic import BaseModel, ConfigDict


class ReportPart(BaseModel):
    """Fields have no defaults, so that a missing attribute is an error and not a silent null."""

    model_config = ConfigDict(from_attributes=True, use_attribute_docstrings=True, defer_build=True)
