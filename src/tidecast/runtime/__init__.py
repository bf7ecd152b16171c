"""What long-running services share: periodic tasks, logging, authentication, dependency checks and Jobs."""
