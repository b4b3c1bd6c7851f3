"""A class of settings as ROS parameters, with their types, ranges and choices."""

import sys
from array import array
from collections.abc import Container
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.exceptions import InvalidParameterValueException
from rclpy.node import Node
from rclpy.parameter import Parameter

from ff_ros.settings import Group

LARGEST_INTEGER = 2**63 - 1
ARRAY_TYPES = {"number": Parameter.Type.DOUBLE_ARRAY, "string": Parameter.Type.STRING_ARRAY}


def declare_settings(node: Node, settings_class: type[Group], live: Container[str]) -> None:
    """Declare each setting, and whatever else the node was given, so that configuring can name a wrong value or name.

    Typing is dynamic, so that `2` serves for `2.0`. The settings class does the checking.
    """
    # rclpy has no public way to see what it was given: declaring it all automatically fails on `name: []`.
    given = {
        name: parameter.value for name, parameter in node._parameter_overrides.items() if parameter.value is not None
    }
    schemas = settings_class.model_json_schema()["properties"]
    for name, schema in schemas.items():
        parameter = _typed(name, given.pop(name, schema["default"]), schema)
        try:
            node.declare_parameter(name, parameter.value, _descriptor(schema, name in live), ignore_override=True)
        except InvalidParameterValueException:
            node.declare_parameter(name, parameter.value, ParameterDescriptor(dynamic_typing=True), True)
        node.set_parameters([parameter])  # declaring takes an empty list for bytes
    for name, value in given.items():
        if not node.has_parameter(name):
            node.declare_parameter(name, value, ParameterDescriptor(dynamic_typing=True))

    def keep_types(changes: list[Parameter]) -> list[Parameter]:
        return [
            _typed(change.name, change.value, schemas[change.name]) if change.name in schemas else change
            for change in changes
        ]

    if hasattr(node, "add_pre_set_parameters_callback"):  # Humble has none
        node.add_pre_set_parameters_callback(keep_types)


def parameter_values(node: Node) -> dict[str, Any]:
    parameters: dict[str, Any] = node.get_parameters_by_prefix("")
    return {name: parameter.value for name, parameter in parameters.items() if parameter.value is not None}


def _typed(name: str, value: Any, schema: dict[str, Any]) -> Parameter:
    """With the setting's own type, where the value is a whole number for a float, or a list that is empty."""
    if schema["type"] == "array" and isinstance(value, list | array):
        items = [_typed(name, item, schema["items"]).value for item in value]
        return Parameter(name, None if items else ARRAY_TYPES[schema["items"]["type"]], items)
    return Parameter(name, value=float(value) if schema["type"] == "number" and type(value) is int else value)


def _descriptor(schema: dict[str, Any], live: bool) -> ParameterDescriptor:
    constraints = [] if live else ["changes only while unconfigured"]
    if "enum" in schema:
        constraints.insert(0, f"one of: {', '.join(schema['enum'])}")
    descriptor = ParameterDescriptor(
        description=schema["description"], additional_constraints="; ".join(constraints), dynamic_typing=True
    )
    low = schema.get("minimum", schema.get("exclusiveMinimum"))
    high = schema.get("maximum", schema.get("exclusiveMaximum"))
    if low is not None and schema["type"] == "integer":
        descriptor.integer_range = [IntegerRange(from_value=low, to_value=high or LARGEST_INTEGER)]
    elif low is not None:
        limits = FloatingPointRange(from_value=float(low), to_value=float(high or sys.float_info.max))
        descriptor.floating_point_range = [limits]
    return descriptor
