"""Each module here is one kind of channel. Its `KIND` enters `registry.CHANNEL_KINDS` under the module's name."""
