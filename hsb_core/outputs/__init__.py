"""What `hsb predict` writes: pictures, tables and exports, safely and resumably."""
