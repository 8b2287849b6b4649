"""MICA (Zielonka, Bolkart and Thies, 2022), as published."""
