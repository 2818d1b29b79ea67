"""The trust floor, the guards and the verdict. Nothing here reads or writes anything."""
