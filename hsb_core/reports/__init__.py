"""Results for people to read: tables, HTML reports, contact sheets and explanations."""
