"""What is known of ttnn's ops. Only this package knows an op's name or a setting's spelling."""
