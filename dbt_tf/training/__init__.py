"""The one run loop, and the devices that it runs on."""
