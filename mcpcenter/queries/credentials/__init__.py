"""This package reads members' own credentials, exposed credentials, and the references to stored secrets."""
