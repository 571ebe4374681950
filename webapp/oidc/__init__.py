"""Single sign-on. django-allauth speaks the protocol, and is loaded only where it is switched on."""
