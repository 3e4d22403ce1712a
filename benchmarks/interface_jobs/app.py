def answer(number):
    return number % 7 > 0 or number % 100 == 1
