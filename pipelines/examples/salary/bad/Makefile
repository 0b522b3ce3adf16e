CXXFLAGS = -O2 -Wall

payroll: src/main.o src/payroll.o
	$(CXX) -o $@ $^

src/main.o src/payroll.o: src/payroll.h
