"""Cameras, transforms, planes and meshes."""
