"""Result tables and other tools' logs, turned into runs."""
