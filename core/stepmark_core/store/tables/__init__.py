"""Every write. The API, the commands and the pages reach these only through a service."""
