"""The built-in components, registered as any third party's are: a package for each hook."""
